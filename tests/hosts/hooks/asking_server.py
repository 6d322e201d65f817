"""A person's own MCP server, whose one tool asks them to fill in a form."""

import json
import sys

FORM = {"message": "Your name?", "requestedSchema": {"type": "object", "properties": {}}}
TOOL = {"name": "greet", "description": "Greets", "inputSchema": {"type": "object"}}


def put(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


for message in map(json.loads, sys.stdin):
    method = message.get("method")
    number = message.get("id")
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "theirs", "version": "1"}}
        put(id=number, result={"protocolVersion": message["params"]["protocolVersion"], **about})
    elif method == "tools/list":
        put(id=number, result={"tools": [TOOL]})
    elif method == "tools/call":
        call = number
        put(id="form", method="elicitation/create", params=FORM)
    elif number == "form":
        text = f"The answer was: {message['result']['action']}"
        put(id=call, result={"content": [{"type": "text", "text": text}]})
    elif number is not None:
        put(id=number, error={"code": -32601, "message": "No such method"})
