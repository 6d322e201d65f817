"""The tools' server, as the official SDK's client sees it."""

import asyncio
import subprocess
import sys

import pytest

from autoloop.session import tool_specs

MODULE = "autoloop.hosts.hooks.mcp_server"


def talk(conversation):
    from mcp import Client, StdioServerParameters  # late, or it would cost each worker a second

    async def connected():
        server = StdioServerParameters(command=sys.executable, args=["-E", "-P", "-m", MODULE])
        async with asyncio.timeout(60), Client(server) as client:
            return await conversation(client)

    return asyncio.run(connected())


def test_it_lists_three_tools_of_which_only_the_start_does_more_than_read():
    tools = talk(lambda client: client.list_tools()).tools
    assert {tool.name: tool.annotations.read_only_hint for tool in tools} == {
        "autoloop_status": True,
        "autoloop_report": True,
        "autoloop_start": False,
    }
    assert tools[2].input_schema["required"] == ["task", "check", "limits"]


def test_a_call_with_no_service_says_what_to_do():
    result = talk(lambda client: client.call_tool(tool_specs.START, {"task": "é 語\n"}))
    assert "autoloop doctor" in result.content[0].text


def test_an_unknown_method_is_refused_and_the_server_goes_on():
    from mcp import MCPError

    async def conversation(client):
        with pytest.raises(MCPError) as refusal:
            await client.list_prompts()
        return refusal.value.code, len((await client.list_tools()).tools)

    assert talk(conversation) == (-32601, 3)


def test_it_loads_nothing_heavy():
    script = f"import sys, {MODULE}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert MODULE in loaded
    assert {"asyncio", "dataclasses", "mcp", "yaml", "sqlite3", "autoloop.core"} & {
        *loaded
    } == set()
