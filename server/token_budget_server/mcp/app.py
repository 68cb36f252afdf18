"""The MCP server: translates between the protocol and the Python API."""

import dataclasses
import functools
import gc
import importlib
import logging
import threading
from collections.abc import Callable
from importlib.metadata import version
from itertools import count
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from token_budget import TOOL_NAMES
from token_budget.core.errors import InputError, TokenBudgetError
from token_budget.core.transcript import Json
from token_budget.runtime.threads import Job, PreferredThread
from token_budget.runtime.validation import did_you_mean
from token_budget.runtime.workspace import Workspace
from token_budget.store.archive import Archive
from token_budget.store.retention import erase_expired
from token_budget_server import schemas
from token_budget_server.mcp import replies
from token_budget_server.mcp.reference import INSTRUCTIONS, PROMPTS, RESOURCES

Context = ServerRequestContext[Any]

_FIRST_STRUCTURED_REVISION = "2025-06-18"
_WRITING_TOOLS = ("compact_messages", "record_usage", "check_spend")
_SIZED_BY_CALLER = ("recall", "read_excerpt")
_FIRST_PROGRESS_SECONDS = 0.1
_PROGRESS_SECONDS = 0.5
_TENDING_SECONDS = 60
_IDLE_SECONDS = 0.25


def serve(workspace: Workspace) -> None:
    server = build_server(workspace)

    async def run() -> None:
        async with stdio_server() as (incoming, outgoing), anyio.create_task_group() as background:
            background.start_soon(_tend_stored_text, workspace)
            await server.run(incoming, outgoing, server.create_initialization_options())
            background.cancel_scope.cancel()

    gc.freeze()  # What is imported lives as long as the process, so no collection needs to scan it.
    anyio.run(run)


async def _tend_stored_text(workspace: Workspace) -> None:
    """Erases what has expired, since a server may sit idle for days, and indexes what is new, so that no call must."""
    while True:
        await Job().run(functools.partial(erase_expired, dataclasses.replace(workspace)))
        await anyio.sleep(_TENDING_SECONDS)
        await Job().run(Archive(workspace).index_new_text)


def _preload() -> None:
    """An idle server can spare the first compaction the wait for NumPy's import."""
    importlib.import_module("token_budget.strategies.distill.choice")
    gc.freeze()


def build_server(workspace: Workspace) -> Server[Any]:
    handlers = _Handlers(workspace)
    return Server(
        "token-budget",
        version=version("token-budget-mcp"),
        instructions=INSTRUCTIONS,
        on_list_tools=handlers.list_tools,
        on_call_tool=handlers.call_tool,
        on_list_resources=handlers.list_resources,
        on_read_resource=handlers.read_resource,
        on_list_prompts=handlers.list_prompts,
        on_get_prompt=handlers.get_prompt,
    )


class _Handlers:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._thread = PreferredThread()
        self._preloading = threading.Timer(_IDLE_SECONDS, _preload)

    @property
    def workspace(self) -> Workspace:
        """A new one for each request, so that a change to the config file takes effect at once."""
        return dataclasses.replace(self._workspace)

    async def list_tools(self, context: Context, _: object) -> types.ListToolsResult:
        online = "compact_messages" if _has_summarizer(self.workspace) else None
        structured = _is_structured(context)
        tools = [_definition(name, structured, name == online) for name in TOOL_NAMES]
        if self._preloading.ident is None:
            self._preloading.start()
        return types.ListToolsResult(tools=tools)

    async def call_tool(self, context: Context, call: types.CallToolRequestParams) -> types.CallToolResult:
        self._preloading.cancel()  # A client that calls at once must not have to share the interpreter with it.
        if call.name not in TOOL_NAMES:
            unknown = f"Unknown tool {call.name[:60]!r}.{did_you_mean(call.name, TOOL_NAMES)}"
            raise MCPError(types.INVALID_PARAMS, unknown)
        answer = functools.partial(_answer, call.name, call.arguments or {}, self.workspace, _is_structured(context))
        work = functools.partial(self._thread.run, answer)
        if (context.meta or {}).get("progress_token") is None:
            return await Job().run(work)
        return await _with_progress(context, work)

    async def list_resources(self, context: Context, _: object) -> types.ListResourcesResult:
        listed = [
            types.Resource(uri=uri, name=resource.name, description=resource.description, mime_type="text/markdown")
            for uri, resource in RESOURCES.items()
        ]
        return types.ListResourcesResult(resources=listed)

    async def read_resource(self, context: Context, asked: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        if not (resource := RESOURCES.get(asked.uri)):
            raise MCPError(types.INVALID_PARAMS, f"Unknown resource. There are {', '.join(RESOURCES)}.")
        try:
            text = await Job().run(functools.partial(resource.read, self.workspace))
        except TokenBudgetError as error:
            raise MCPError(types.INTERNAL_ERROR, replies.short_error(str(error))) from None
        contents = types.TextResourceContents(uri=asked.uri, text=text, mime_type="text/markdown")
        return types.ReadResourceResult(contents=[contents])

    async def list_prompts(self, context: Context, _: object) -> types.ListPromptsResult:
        transcript = types.PromptArgument(name="transcript", description="A log's path; this conversation if left out")
        listed = [
            types.Prompt(name=name, description=prompt.description, arguments=[transcript])
            for name, prompt in PROMPTS.items()
        ]
        return types.ListPromptsResult(prompts=listed)

    async def get_prompt(self, context: Context, asked: types.GetPromptRequestParams) -> types.GetPromptResult:
        if not (prompt := PROMPTS.get(asked.name)):
            raise MCPError(types.INVALID_PARAMS, f"Unknown prompt. There are {', '.join(PROMPTS)}.")
        message = types.PromptMessage(role="user", content=types.TextContent(text=prompt.filled(asked.arguments or {})))
        return types.GetPromptResult(description=prompt.description, messages=[message])


def _is_structured(context: Context) -> bool:
    return context.protocol_version >= _FIRST_STRUCTURED_REVISION


def _has_summarizer(workspace: Workspace) -> bool:
    try:
        return workspace.config.summarizer is not None
    except TokenBudgetError:
        return True  # The tools must still be listed, and the config may name one once it is mended.


@functools.cache
def _definition(name: str, structured: bool, open_world: bool) -> types.Tool:
    tool = schemas.tool_named(name)
    return types.Tool(
        name=name,
        description=schemas.description(tool),
        input_schema=schemas.input_schema(tool),
        output_schema=schemas.output_schema(tool) if structured else None,
        annotations=types.ToolAnnotations(
            read_only_hint=name not in _WRITING_TOOLS, destructive_hint=False, open_world_hint=open_world
        ),
        # Claude Code would put a result of over 50,000 characters in a file, though the caller asked for that size.
        _meta={"anthropic/maxResultSizeChars": 500_000} if name in _SIZED_BY_CALLER else None,
    )


async def _with_progress(context: Context, work: Callable[[], types.CallToolResult]) -> types.CallToolResult:
    job = Job()

    async def report() -> None:
        for tick in count(1):
            await anyio.sleep(_FIRST_PROGRESS_SECONDS if tick == 1 else _PROGRESS_SECONDS)
            await context.session.report_progress(tick, message=replies.sendable(job.activity))

    async with anyio.create_task_group() as reporting:
        reporting.start_soon(report)
        result = await job.run(work)
        reporting.cancel_scope.cancel()
    return result


def _answer(name: str, arguments: Json, workspace: Workspace, structured: bool) -> types.CallToolResult:
    try:
        return _result(name, _checked(name, arguments), workspace, structured)
    except TokenBudgetError as error:
        message = str(error)
    except Exception as error:
        logging.getLogger(__name__).exception("%s failed", name)
        message = f"{name} failed with {type(error).__name__}, a fault of token-budget. Its log has the details."
    return types.CallToolResult(content=[types.TextContent(text=replies.short_error(message))], is_error=True)


def _checked(name: str, arguments: Json) -> Json:
    """Refuses what only Python may pass, too. Some models write null for every argument that they do not use."""
    known = schemas.open_parameters(schemas.tool_named(name))
    for argument in arguments:
        if argument not in known:
            hint = did_you_mean(argument, known) or f" {name} takes {', '.join(known)}."
            raise InputError(f"Unknown argument `{argument[:60]}`.{hint}")
    return {argument: value for argument, value in arguments.items() if value is not None}


def _result(name: str, arguments: Json, workspace: Workspace, structured: bool) -> types.CallToolResult:
    reply = schemas.call_tool(name, arguments, workspace)
    if isinstance(reply, str):
        return types.CallToolResult(content=[types.TextContent(text=replies.sendable(reply))])
    data = reply.to_json()
    if "messages" not in arguments and "request" not in arguments:
        data = replies.fitted(data, name, reply.paged, int(float(arguments.get("offset", 0))))
    text, data = replies.sendable_json(data)
    result = types.CallToolResult(content=[types.TextContent(text=text)])
    return result.model_copy(update={"structured_content": data}) if structured else result
