"""An agent and a model, as OpenCode names them."""

from __future__ import annotations

from dataclasses import dataclass

from autoloop.core.errors import UsageError
from autoloop.system.jsonrpc import Json


@dataclass(frozen=True)
class Choice:
    """The agent and the model. What is empty is left to the session or the person's config."""

    agent: str = ""
    provider: str = ""
    model: str = ""
    variant: str = ""

    @classmethod
    def parse(cls, agent: str, model: str, flag: str = "--model") -> Choice:
        name, _, variant = model.partition("#")
        provider, _, name = name.partition("/")
        if model and not (provider and name):
            raise UsageError(f"{flag} needs provider/model or provider/model#variant, not {model}.")
        return cls(agent, provider, name, variant)

    @classmethod
    def of_judge(cls, model: str) -> Choice:
        return cls.parse("", model, "--judge-model")

    def __str__(self) -> str:
        return f"{self.provider}/{self.model}" + (f"#{self.variant}" if self.variant else "")

    @property
    def reference(self) -> Json:
        """The model, as a session of either version names its own."""
        variant = {"variant": self.variant} if self.variant else {}
        return {"providerID": self.provider, "id": self.model} | variant

    def require_among(self, models: list[tuple[str, str]]) -> None:
        if (self.provider, self.model) not in models:
            name = f"{self.provider}/{self.model}"
            raise UsageError(f"OpenCode has no model {name}. To list them: opencode models")
