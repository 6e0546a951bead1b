"""An agent behind LiteLLM's proxy: its own guardrail client and hooks, around a scripted model."""

import json
import secrets
import ssl
from types import SimpleNamespace

from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler
from litellm.proxy._types import UserAPIKeyAuth
from litellm.proxy.guardrails.guardrail_hooks.generic_guardrail_api import GenericGuardrailAPI
from litellm.proxy.guardrails.guardrail_hooks.unified_guardrail.unified_guardrail import UnifiedLLMGuardrails
from litellm.types.utils import ModelResponse, ModelResponseStream

from ..processes import TOKEN
from . import Call

CALLER = UserAPIKeyAuth(request_route="/chat/completions")
_TLS = ssl.create_default_context()  # never used, and slow to make for each client


async def run(play, session, url):
    if session is None:
        await _converse(play, None, None)
        return
    handler = AsyncHTTPHandler(ssl_verify=_TLS)
    guardrail = GenericGuardrailAPI(
        api_base=url, api_key=TOKEN, guardrail_name="guardstream", default_on=True, async_handler=handler,
        event_hook=["pre_call", "post_call"], streaming_transform_mode="incremental_diff", streaming_sampling_rate=1,
    )  # fmt: skip
    # Its logging tries, at every check, to import parts of the proxy that are not installed.
    guardrail.add_standard_logging_guardrail_information_to_request_data = lambda *_, **__: None
    try:
        await _converse(play, session.name, guardrail)
    finally:
        await handler.close()


async def _converse(play, session, guardrail):
    hooks, messages = UnifiedLLMGuardrails(), [{"role": "user", "content": play.question}]
    while True:
        ids = SimpleNamespace(
            litellm_call_id=secrets.token_hex(8), litellm_trace_id=session, model_call_details={}
        )
        data = {"model": "scripted", "messages": messages, "litellm_logging_obj": ids, "metadata": {}}
        data = await hooks.async_pre_call_hook(
            CALLER, None, {**data, "guardrail_to_apply": guardrail}, "acompletion"
        )
        reply, data["guardrail_to_apply"] = await play.reply(data["messages"]), guardrail
        if not isinstance(reply, Call):
            break
        function = {"name": reply.tool, "arguments": json.dumps({"order": reply.order})}
        message = {
            "role": "assistant",
            "tool_calls": [{"id": secrets.token_hex(4), "type": "function", "function": function}],
        }
        response = ModelResponse(choices=[{"message": message, "finish_reason": "tool_calls"}])
        response = await hooks.async_post_call_success_hook(data, CALLER, response) or response
        (call,) = response.choices[0].message.tool_calls
        result = play.use(call.function.name, **json.loads(call.function.arguments))
        messages = [*messages, message, {"role": "tool", "tool_call_id": call.id, "content": result}]

    async def chunks():
        async for token in reply:
            yield ModelResponseStream(choices=[{"delta": {"content": token}}])
        yield ModelResponseStream(choices=[{"delta": {}, "finish_reason": "stop"}])

    async for chunk in hooks.async_post_call_streaming_iterator_hook(CALLER, chunks(), data):
        play.wire.append(str(chunk))
        play.seen += [choice.delta.content for choice in chunk.choices if choice.delta.content]
