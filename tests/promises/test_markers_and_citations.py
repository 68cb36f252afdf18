"""What points at places in a history must still point right after a cut."""

import copy
import json
import random

import pytest

from support import provider_rules
from support.claude_messages import CLAUDE, assistant, output, result, steps, text, use, user
from support.generated import conversation
from support.turns import SPELLINGS, listed, work_session
from token_budget import CannotFitError, compact_messages, count_tokens
from token_budget.formats.cache_markers import carry_markers, comparable, markers_of, without_markers

EPHEMERAL = {"type": "ephemeral"}
MARK = {"cache_control": EPHEMERAL}
CHAINS = [None, [], ["summarization"], ["tool_result_compaction"], ["mask_tool_results"], ["truncate_tool_results"]]


def markable(messages):
    for message in messages:
        for block in message["content"]:
            yield from block["content"] if isinstance(block.get("content"), list) else ()
            if block["type"] != "thinking":
                yield block


@pytest.mark.parametrize("seed", range(60))
def test_markers_keep_their_order_and_the_first_and_last_survive(seed):
    chance = random.Random(seed)
    messages = json.loads(json.dumps(listed(SPELLINGS["anthropic"](None, conversation(chance, flawed=False)))))
    blocks = list(markable(messages))
    places = sorted({*chance.sample(range(len(blocks)), min(3, len(blocks))), len(blocks) - 1})
    for place in places:
        blocks[place]["cache_control"] = EPHEMERAL | {"place": place}
    before = copy.deepcopy(messages)
    options = {"model": chance.choice([CLAUDE, "claude-opus-5-5"]), "format": "anthropic"}
    budget_tokens = max(count_tokens(messages=messages, **options).tokens // 2, 600)
    try:
        reply = compact_messages(
            messages=messages, budget_tokens=budget_tokens, strategies=chance.choice(CHAINS), **options
        )
    except CannotFitError:
        return
    kept = [marker.value["place"] for message in reply.messages for marker in markers_of(message)]
    assert kept == sorted(set(kept)) and set(kept) <= set(places)
    assert kept[0] == places[0] and markers_of(reply.messages[-1])
    assert "cache_control" not in str([b for m in reply.messages for b in m["content"] if "signature" in str(b)])
    provider_rules.check("anthropic", {"messages": reply.messages})
    assert count_tokens(messages=reply.messages, **options).tokens == reply.tokens_after
    assert messages == before


def test_a_marker_inside_a_shortened_result_moves_onto_that_result():
    last = user(result("a", [text(output(0, 200), **MARK)]), result("b", "Ok."))
    kept = compact_messages(messages=[user("Go."), assistant(use("a"), use("b")), last], budget_tokens=900).messages
    assert [block.get("cache_control") for block in kept[-1]["content"]] == [EPHEMERAL, None]


def test_the_marker_of_a_dropped_message_moves_back():
    messages = [user("Go."), *steps(0, 4)]
    messages[2]["content"][0] |= MARK
    kept = compact_messages(messages=messages, strategies=[{"type": "sliding_window", "keep_last_groups": 1}]).messages
    assert kept == [user(text("Go.", **MARK)), *messages[-2:]]


def mark_chat_block(message):
    message["content"] = [text(message["content"], **MARK)]


def mark_output(item):
    item["output"] = [{"type": "input_text", "text": item["output"], "prompt_cache_breakpoint": {"mode": "explicit"}}]


MARKINGS = [
    ("openai-chat", mark_chat_block),
    ("openai-chat", lambda message: message.update(MARK)),
    ("langchain", lambda message: mark_chat_block(message["data"])),
    ("openai-responses", mark_output),
    ("bedrock-converse", lambda message: message["content"].append({"cachePoint": {"type": "default"}})),
    ("vercel-ai", lambda message: message.update(providerOptions={"anthropic": {"cacheControl": EPHEMERAL}})),
]


@pytest.mark.parametrize(("format_name", "mark"), MARKINGS)
@pytest.mark.parametrize("strategies", CHAINS, ids=str)
def test_each_spelling_of_a_marker_survives(format_name, mark, strategies):
    request = SPELLINGS[format_name](None, work_session(steps=6))
    messages = listed(request)
    plain = copy.deepcopy(messages)
    results = [message for message in messages if "tool_call_id" in str(message) or "toolResult" in str(message)]
    results += [m for m in messages if m.get("type") == "function_call_output" or "'tool-result'" in str(m)]
    for message in (results[2], results[-1]):
        mark(message)
    assert list(map(comparable, messages)) == list(map(comparable, plain))
    kept = compact_messages(request=request, model="gpt-4o", budget_tokens=500, strategies=strategies).request
    assert sum(len(markers_of(message)) for message in listed(kept)) == 2
    provider_rules.check(format_name, kept)


BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
LAST_ONLY = [{"type": "sliding_window", "keep_last_groups": 1}]


def test_the_marker_of_chats_audio_moves_to_a_chat_block():
    audio = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}, **BREAKPOINT}
    messages = [user("Go."), assistant(output(0)), user(audio), assistant("Heard."), user("Next.")]
    kept = compact_messages(messages=messages, model="gpt-4o", strategies=LAST_ONLY).messages
    assert kept[0] == user(text("Go.", **BREAKPOINT))


def test_a_marker_from_any_responses_output_moves_to_a_responses_block():
    video = {"type": "video_read_call_output", "call_id": "v", "output": {"type": "video", **BREAKPOINT}}
    items = [user("Go."), {"type": "video_read_call", "call_id": "v"}, video, assistant(output(0)), user("Next.")]
    kept = compact_messages(request={"input": items}, model="gpt-5", strategies=LAST_ONLY).request["input"]
    assert kept[0] == user({"type": "input_text", "text": "Go.", **BREAKPOINT})


def test_pydantic_ais_cache_point_moves_back_and_is_no_part_of_the_content():
    def prompt(content):
        return {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": content}]}

    point = {"kind": "cache-point", "ttl": "1h"}
    reply = {"kind": "response", "parts": [{"part_kind": "text", "content": output(0)}]}
    messages = [prompt("Go."), reply, prompt(["More.", point]), reply, prompt(["Next.", point])]
    assert compact_messages(messages=messages, strategies=LAST_ONLY).messages == [prompt(["Go.", point]), messages[-1]]
    assert comparable(messages[-1]) == comparable(prompt("Next."))


def test_a_tools_own_data_is_no_marker():
    message = assistant(use("a", headers=MARK, **MARK))
    assert without_markers(message) is message and comparable(message) == message


def test_stale_markers_go_from_a_kept_prefix():
    given = [user("Go."), assistant(text(output(0))), user(text("Next.", **MARK))]
    kept = [user(text("Go.", **MARK)), assistant(text("Short.", **MARK)), user("Next.")]
    carried = carry_markers(given, kept, [0, 1, 2])
    assert carried == [given[0], assistant(text("Short.")), given[2]]


def document(seed):
    return {"type": "document", "source": {"type": "text", "data": output(seed)}, "citations": {"enabled": True}}


def search_result(seed):
    return {"type": "search_result", "source": "kb", "title": "T", "content": [text(output(seed))]}


def citations_after_dropping_the_first_source(first, second, citations):
    answer = assistant(text("Both say so.", citations=citations))
    messages = [user("Go."), *first, *second, answer, user("Sure?")]
    pinned = range(1 + len(first), len(messages))
    budget_tokens = count_tokens(messages=messages, model=CLAUDE).tokens - 100
    options = {"model": CLAUDE, "budget_tokens": budget_tokens, "strategies": [], "pinned": list(pinned)}
    return compact_messages(messages=messages, **options).messages[-2]["content"][0].get("citations")


@pytest.mark.parametrize(("source", "key"), [(document, "document_index"), (search_result, "search_result_index")])
def test_citations_of_a_dropped_source_go_and_the_others_are_renumbered(source, key):
    first, second = [assistant(use("a")), user(result("a", [source(0)]))], [assistant("More?"), user(source(1))]
    cited = [{"cited_text": "first", key: 0}, {"cited_text": "second", key: 1}]
    assert citations_after_dropping_the_first_source(first, second, cited) == [{"cited_text": "second", key: 0}]
    assert citations_after_dropping_the_first_source(first, second, cited[:1]) is None


def test_a_citation_of_a_dropped_web_search_goes():
    def search(url):
        page = {"type": "web_search_result", "url": url, "encrypted_content": "e" * 9_000}
        call = {"type": "server_tool_use", "id": url, "name": "web_search", "input": {}}
        return [assistant(call, {"type": "web_search_tool_result", "tool_use_id": url, "content": [page]}), user("So?")]

    cited = [{"type": "web_search_result_location", "url": url} for url in "ab"]
    assert citations_after_dropping_the_first_source(search("a"), search("b"), cited) == cited[1:]
