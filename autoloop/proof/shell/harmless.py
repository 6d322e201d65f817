"""The commands whose failure a check may pass over. Any other may be a test suite.

Each pattern matches a whole command, without the words that only launch it. A command that is
missing here is treated more strictly than it needs to be, and never less.
"""

from __future__ import annotations

import re


def _commands(*starts: str) -> re.Pattern[str]:
    """Matches a command that starts with one of these, and has any further arguments."""
    return re.compile(rf"(?:{'|'.join(starts)})(?: .*)?", re.S)


_CONTAINERS = r"(?:docker|podman)(?:[- ]compose)?(?: (?:-[fp]|--file|--profile) \S+)*"
_SCRIPT_RUNNER = r"(?:g?make|just|(?:npm|yarn|pnpm|bun)(?: run)?)"
_PYTHON = r"python[\d.]*"

# Preparing and tidying up, which fail when there is nothing to do. They need no `|| true`.
BEST_EFFORT = _commands(
    r"p?kill|killall|fuser|rm|rmdir|unlink|mkdir|unset|unalias|deactivate|clear|tput|ulimit",
    r"dropdb|createdb|umount|disown|let|git (?:fetch|stash)|nvm use",
    # Counting, as in `((n++))`, fails when the count was 0.
    r"\(\( .*(?:\+\+|--|[^=!<>]=[^=]).*",
    r"(?:docker|podman)(?:-compose)?(?: (?!run |exec )\S+)*? "
    r"(?:rm|rmi|stop|kill|down|prune|network create)",
    r"(?:make|npm run|yarn|pnpm(?: run)?) (?:dist)?clean$",
    r"(?:pm2|systemctl|service|supervisorctl|pg_ctl|tmux)(?: \S+)*? (?:stop|delete|kill-\w+)",
    r"(?:source|\.) \S*(?:rc|profile|nvm\.sh)$",
)

# They prepare, look around or tidy up, and say nothing of the project's code.
CHORES = _commands(
    r"exit|return|false|shopt|alias|getopts|jobs|expr|basename|dirname|realpath|readlink",
    r"cp|mv|ln|chmod|chown|mktemp|tar|unzip|gunzip|rsync|find|stat|file|du|df|tree|diff|cmp|comm",
    r"sed|g?awk|jq|yq|uname|nproc|sysctl|getconf|id|whoami|hostname|printenv|ps|free|nvidia-smi",
    r"git(?: -[Cc] \S+| --\S+)* (?:status|diff(?:-\w+)?|log|show(?:-ref)?|ls-\w+|rev-\w+|describe"
    r"|config|branch|tag|remote|check-ignore|merge-base|symbolic-ref|cat-file|update-index|add"
    r"|commit|checkout|switch|restore|reset|clean|pull|clone|init|rm|mv|submodule (?:update|init))",
    # Asking whether a service is up.
    r"curl|wget|nc|ping|ss|netstat|pg_isready|(?:redis-cli|mysqladmin)(?: .*)? ping",
    rf"{_CONTAINERS} (?:info|version|ps|logs|pull|images|start|(?:\w+ )?(?:inspect|ls)|up -d)",
    # Installing, and asking what is installed.
    rf"(?:(?:{_PYTHON} -m )?pip[\d.]*|pipx|npm|pnpm|yarn|bun|composer|gem|apt|apt-get|apk|dnf|yum"
    r"|brew|go|cargo|rustup(?: \w+)?|pre-commit|playwright)(?: -\S+)* "
    r"(?:install|uninstall|i|add|update|show|list|ls|freeze)",
    rf"(?:uv|poetry|pipenv|pdm|pixi|conda|mamba|bundle) (?:install|sync|venv)|{_PYTHON} -m venv",
    r"npm ci|(?:node|npm|ruby|php) -v$|go (?:env|version|mod download)|cargo fetch|dotnet restore",
    rf"{_PYTHON} -c import [\w., ]+$|\S+(?: \S+)? (?:--version|--help|-V)$",
    r"(?:source|\.) \S*(?:env|config|settings|vars|setup)\S*",
    rf"(?:{_SCRIPT_RUNNER} |\S*/)?(?:clean|clean-?up|teardown)(?:\.\w+)?$",
    # Sending a report on a run that is over.
    r"codecov|coveralls|notify-send|say",
)

# They run until they are stopped, so a check may start one with `&` and never wait for it.
SERVERS = _commands(
    r"uvicorn|gunicorn|hypercorn|nginx|mongod|postgres|mysqld|memcached|Xvfb|\w+driver",
    r"(?:vite|next|nuxt|astro|ng|hugo|mkdocs|jekyll|rails|webpack|fastapi) "
    r"(?:dev|start|preview|server?|s)",
    r"vite(?: --.*)?$|(?:flask(?: .*)?|streamlit) run|php -S|kubectl port-forward",
    rf"{_PYTHON} -m (?:http\.server|uvicorn|gunicorn|flask)|(?:{_PYTHON} )?\S*manage\.py runserver",
    rf"{_CONTAINERS} up(?!.* --(?:exit-code-from|abort-on))",
    rf"{_SCRIPT_RUNNER} (?:(?:start|dev|preview|server?|watch)(?::\S+)?|\S+:watch)",
    rf"(?:(?:{_PYTHON}|node|ruby|bun|bash|sh|go run) )?(?!\S*test)(?:\S*[-_/])?server?(?:\.\w+)?",
    r".* --watch",
)
