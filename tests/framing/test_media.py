import base64

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.claude_messages import user
from support.media_files import data_url, encoded, gif_header, jpeg_header, pdf, png, wav, webp_header
from support.tallies import WordCounter, tally

CLAUDE = "claude-sonnet-4-5"


def image(content, **options):
    return {"type": "image_url", "image_url": {"url": data_url("image/png", content), **options}}


def block_tokens(model, block, **settings):
    return tally(model, [user(block)], **settings).part_tokens[0][0]


def every_spelling(kind, media_type, content):
    """A message that holds this file, for each way in which a format can write it."""
    data, url = encoded(content), data_url(media_type, content)
    source = {"type": kind, "source": {"type": "base64", "media_type": media_type, "data": data}}
    url_safe = base64.urlsafe_b64encode(content).decode().rstrip("=")
    if kind == "image":
        chat, item = {"type": "image_url", "image_url": {"url": url}}, {"type": "input_image", "image_url": url}
    else:
        chat, item = {"type": "file", "file": {"file_data": url}}, {"type": "input_file", "file_data": url}
    standard = {"type": "image" if kind == "image" else "file", "base64": data, "mime_type": media_type}
    inline, framework = {"inlineData": {"mimeType": media_type, "data": url_safe}}, {"type": "data", "uri": url}
    return [
        ("openai-chat", user(chat)),
        ("openai-responses", user(item)),
        ("openai-responses", {"type": "function_call_output", "call_id": "c", "output": [item]}),
        ("anthropic", user(source)),
        ("anthropic", user({"type": "tool_result", "tool_use_id": "c", "content": [source]})),
        ("gemini", {"parts": [inline]}),
        ("gemini", {"parts": [{"text": None, "inline_data": {"mime_type": media_type, "data": content}}]}),
        ("gemini", {"parts": [{"functionResponse": {"name": "f", "response": {"output": ""}, "parts": [inline]}}]}),
        ("langchain", {"type": "human", "content": [standard]}),
        ("langchain", {"type": "tool", "tool_call_id": "c", "content": [chat]}),
        ("agent-framework", {"role": "user", "contents": [framework]}),
        (
            "agent-framework",
            {"role": "tool", "contents": [{"type": "function_result", "call_id": "c", "items": [framework]}]},
        ),
    ]


@pytest.mark.parametrize(
    ("kind", "media_type", "content", "tokens"),
    [
        ("image", "image/png", png(280, 560), 10 * 20 + 4),
        ("document", "application/pdf", pdf(2, "two words"), 32 + 2 * (34 * 45 + 4 + 2)),
        ("document", "text/plain", b"\xef\xbb\xbfjust three words", 32 + 3),
    ],
    ids=["image", "pdf", "text"],
)
def test_a_file_costs_the_same_in_every_spelling_and_its_base64_is_never_tokenised(kind, media_type, content, tokens):
    for format, message in every_spelling(kind, media_type, content):
        counter = WordCounter()
        counted = tally(CLAUDE, [message], format, counter)
        assert (counted.part_tokens, counted.accuracy, counted.notes) == ([(tokens,)], "estimate", ()), message
        assert counted.margin_tokens > 0
        assert encoded(content)[:12] not in str(counter.batches)


@pytest.mark.parametrize(
    ("model", "size", "detail", "tokens"),
    [
        ("gpt-4o", (1920, 1080), "auto", 85 + 6 * 170),
        ("gpt-4o", (1920, 1080), "low", 85),
        ("gpt-4o", (100, 100), "high", 85 + 170),
        ("gpt-4o-mini", (1024, 1024), "auto", 2_833 + 4 * 5_667),
        ("gpt-5", (2048, 4096), "auto", 70 + 6 * 140),
        ("gpt-4.1-mini", (1024, 1024), "auto", 1_659),
        ("gpt-4.1-mini", (1800, 2400), "auto", 2_406),
        ("gpt-5.5", (1920, 1080), "auto", 2_448),
        (CLAUDE, (1000, 1000), "auto", 36 * 36 + 4),
        (CLAUDE, (3136, 280), "auto", 56 * 5 + 4),
        (CLAUDE, (1920, 1080), "auto", 52 * 29 + 4),
        ("claude-opus-4-7", (1920, 1080), "auto", 69 * 39 + 4),
        ("gemini-2.0-flash", (960, 540), "auto", 6 * 258),
        ("gemini-2.5-flash", (600, 600), "auto", 258),
        ("gemini-3-pro", (50, 50), "auto", 33 * 33),
        ("gemini-3-pro", (50, 50), "low", 16 * 16),
    ],
)
def test_an_image_costs_what_the_models_formula_gives_for_its_real_size(model, size, detail, tokens):
    assert block_tokens(model, image(png(*size), detail=detail)) == tokens


@pytest.mark.parametrize(
    "content",
    [jpeg_header(280, 56), jpeg_header(280, 56, 60_000), gif_header(280, 56), webp_header(280, 56)],
    ids=["jpeg", "jpeg with much metadata", "gif", "webp"],
)
def test_the_size_is_read_from_each_common_header(content):
    assert block_tokens(CLAUDE, image(content)) == 10 * 2 + 4


def test_the_requests_resolution_applies_to_images_that_name_none():
    low = {"generationConfig": {"mediaResolution": "MEDIA_RESOLUTION_LOW"}}
    assert block_tokens("gemini-3-pro", image(png(9, 9)), **low) == 16 * 16
    assert block_tokens("gemini-3-pro", image(png(9, 9), detail="high"), **low) == 33 * 33


@pytest.mark.parametrize("url", ["https://example.com/a.png", "data:image/png;base64,é!", "data:", "/etc/a.png"])
def test_an_image_that_cannot_be_measured_gets_a_note_and_a_margin_up_to_a_large_one(url):
    counted = tally("claude-opus-5", [user({"type": "image_url", "image_url": url})])
    assert counted.tokens + counted.margin_tokens >= tally("claude-opus-5", [user(image(png(4000, 3000)))]).tokens
    assert "640 x 480" in counted.notes[0]


def pdf_block(content):
    return {"type": "file", "file": {"file_data": data_url("application/pdf", content)}}


@pytest.mark.parametrize(("model", "per_page"), [("gpt-4o", 183 + 5), ("gemini-2.5-pro", 258), ("gemini-3-pro", 520)])
def test_a_pdf_costs_by_the_page(model, per_page):
    short, long = (block_tokens(model, pdf_block(pdf(pages, "five words on each page"))) for pages in (1, 41))
    assert long - short == 40 * per_page


def test_a_page_too_heavy_to_read_is_taken_as_full_of_text():
    assert block_tokens("gpt-4o", pdf_block(pdf(1, "x" * 600_000))) == 33 + 183 + 700


def test_a_damaged_pdf_is_noted_and_prints_nothing(capsys):
    assert "one page" in tally(CLAUDE, [user(pdf_block(pdf(3)[:200]))]).notes[0]
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("model", "rate"), [("gpt-4o-audio-preview", 10), ("gemini-2.5-pro", 32), ("gemini-3-pro", 25)]
)
def test_audio_costs_by_the_second(model, rate):
    assert (
        block_tokens(model, {"type": "input_audio", "input_audio": {"data": encoded(wav(3)), "format": "wav"}})
        == 3 * rate
    )


def test_a_document_that_a_server_tool_fetched_counts_as_text():
    document = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "word " * 50}}
    fetched = {"type": "web_fetch_tool_result", "content": {"type": "web_fetch_result", "content": document}}
    assert block_tokens(CLAUDE, fetched) == 32 + 50


def test_a_listing_of_files_is_not_taken_for_the_files():
    listing = {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "file", "name": "a.pdf"}]}
    assert block_tokens(CLAUDE, listing) == 1


FILES = {
    "image/png": png(30, 40),
    "image/jpeg": jpeg_header(30, 40),
    "application/pdf": pdf(2, "a"),
    "audio/wav": wav(1),
}


@settings(max_examples=200)
@given(
    st.sampled_from(list(FILES)), st.sampled_from([CLAUDE, "gpt-4o", "gpt-6", "gemini-3-pro", "gemini-2.0"]), st.data()
)
def test_a_corrupted_file_still_gets_a_count(media_type, model, data):
    content = bytearray(FILES[media_type])
    start = data.draw(st.integers(0, min(len(content), 900)))
    content[start : start + 4] = data.draw(st.binary(max_size=4))
    counted = tally(model, [{"parts": [{"inlineData": {"mimeType": media_type, "data": encoded(content)}}]}])
    assert counted.part_tokens[0][0] > 0
