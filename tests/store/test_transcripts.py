"""Every character of a transcript comes back, whichever format it is read from and written to."""

import html
import itertools
import json
import re
from pathlib import Path

import pytest
import srt
import webvtt
from hypothesis import given
from hypothesis import strategies as st

from acoustic_plda.errors import ApldaError
from acoustic_plda.spans import Span
from acoustic_plda.store.transcripts import read_transcript, transcript_bytes
from acoustic_plda.tasks.attribute import with_speakers

TURNS = [Span(0, 6, "Ann"), Span(6, 12, "Bo")]
SUFFIXES = (".json", ".srt", ".vtt")


def attributed(content, source, target, turns=TURNS):
    path = Path("in" + source)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return transcript_bytes(with_speakers(read_transcript(path, seconds=12), turns), target).decode()


def cues(content, source=".json"):
    found = srt.parse(attributed(content, source, ".srt"))
    return [(cue.start.total_seconds(), cue.end.total_seconds(), cue.content) for cue in found]


def words(*timed, key="word"):
    return [{key: text, "start": start, "end": end} for text, start, end in timed]


def shown_texts(content, suffix):
    """Read the texts without the code under test."""
    if suffix == ".json":
        return [segment["text"] for segment in json.loads(content)["segments"]]
    if suffix == ".srt":
        assert not re.search(r"</?[biu]>|\{\\[^{}]*\}", content)
        return [re.sub("^(Ann|Bo): |\N{WORD JOINER}", "", cue.content) for cue in srt.parse(content)]
    return [html.unescape(re.sub("<[^>]*>", "", cue.raw_text)) for cue in webvtt.from_string(content)]


AWKWARD = [
    "-->",
    "<i>",
    "</b>",
    "<v X>",
    "&amp;",
    "&",
    "a<b",
    "{\\an8}",
    "NOTE",
    "WEBVTT",
    "7",
    "你",
    "。",
    "«",
    "it's",
]
AWKWARD += ["00:00:01,000 --> 00:00:02,000", "00:01.000 --> 00:02.000", "1:2:3", "é", "ก"]
WORD = st.sampled_from(AWKWARD) | st.text(st.characters(categories=["L", "N", "P", "S", "M"]), min_size=1, max_size=4)
SPACE = st.sampled_from([" ", " ", "", "\n", "\n\n", ", ", " - "])
SEGMENT = st.lists(st.tuples(SPACE, WORD), min_size=1, max_size=6)


@pytest.mark.parametrize(("source", "target"), list(itertools.product(SUFFIXES, SUFFIXES)))
@given(spoken=st.lists(SEGMENT, min_size=1, max_size=3), has_speakers=st.booleans(), length=st.sampled_from([0, 0.4]))
def test_every_character_comes_back(source, target, spoken, has_speakers, length):
    clock, segments = itertools.count(4, 0.7), []
    for pieces in spoken:
        timed = words(*((word, start, start + length) for (_, word), start in zip(pieces, clock, strict=False)))
        text = "".join(itertools.chain(*pieces))
        segments.append({"start": timed[0]["start"], "end": timed[-1]["end"], "text": text, "words": timed})
    whole_text = "".join(segment["text"] for segment in segments)
    content = attributed({"segments": segments}, ".json", source, turns=[])
    texts = shown_texts(attributed(content, source, target, TURNS if has_speakers else []), target)
    assert "".join("".join(texts).split()) == "".join(whole_text.split())
    if source == target == ".json":
        assert "".join(texts) == whole_text


def test_a_word_of_no_length_is_shown():
    segment = {
        "start": 1,
        "end": 7,
        "text": " Buy it? No.",
        "words": words((" Buy", 1, 2), (" it?", 2, 3), (" No.", 7, 7)),
    }
    following = {"start": 7.2, "end": 9, "text": "Next"}
    assert cues([segment, following]) == [(1, 3, "Ann: Buy it?"), (7, 7.2, "Bo: No."), (7.2, 9, "Bo: Next")]


@pytest.mark.parametrize(
    ("text", "first", "second", "expected"),
    [
        ("你好吗我很好", "你好吗", "我很好", ["你好吗", "我很好"]),
        ("いい？「はい」", "いい", "はい", ["いい？", "「はい」"]),  # noqa: RUF001
        ('Buy it? "No, thanks."', ["buy", "it"], ["No", "thanks"], ["Buy it?", '"No, thanks."']),
        ("Oui ? « Non »", ["Oui"], ["Non"], ["Oui ?", "« Non »"]),
        ("Take 20 of that, a dog.", ["Take", "twenty", "of"], ["a", "dog"], ["Take 20 of that,", "a dog."]),
    ],
)
@pytest.mark.parametrize("key", ["word", "text"])
def test_the_text_itself_is_cut(text, first, second, expected, key):
    timed = words(*((word, 1, 2) for word in first), *((word, 8, 9) for word in second), key=key)
    found = cues([{"start": 1, "end": 9, "text": text, "words": timed}])
    assert found == [(1, 2, f"Ann: {expected[0]}"), (8, 9, f"Bo: {expected[1]}")]


TEXT = " Buy it, no thanks."
TIMES = [(" Buy", 1, 2), (" it,", 4, 5.5), (" no", 6.5, 7), (" thanks.", 7, 8)]
BARE_WORDS = words(*((text.strip(" ,."), start, end) for text, start, end in TIMES))


def offsets(text, start, end):
    return {"text": text, "offsets": {"from": round(1000 * start), "to": round(1000 * end)}}


def chunks(timed):
    return [{"text": text, "timestamp": [start, end]} for text, start, end in timed]


TOKENS = [("[_BEG_]", 0, 0), (" B", 1, 1.5), ("uy", 1.5, 2), *TIMES[1:], ("[_TT_400]", 8, 8)]
SHAPES = {
    "words beside segments": {"words": BARE_WORDS, "segments": [{"start": 1, "end": 8, "text": TEXT}]},
    "whisper.cpp's tokens": {"transcription": [offsets(TEXT, 1, 8) | {"tokens": [offsets(*one) for one in TOKENS]}]},
    "whisper.cpp": {"transcription": [offsets(" Buy it,", 1, 5.5), offsets(" no thanks.", 6.5, 8)]},
    "chunks": {"text": TEXT, "chunks": chunks([(" Buy it,", 1, 5.5), (" no thanks.", 6.5, 8)])},
}
SHAPES_OF_WORDS = {
    "words alone": {"text": TEXT, "words": BARE_WORDS},
    "whisper.cpp's words": {"transcription": [offsets("", 0, 1), *(offsets(*one) for one in TIMES)]},
    "chunks of words": {"text": TEXT, "chunks": chunks(TIMES)},
    "chunks without spaces": chunks((text.strip(), start, end) for text, start, end in TIMES),
}


@pytest.mark.parametrize("name", [*SHAPES, *SHAPES_OF_WORDS])
def test_each_transcribers_json(name):
    document = (SHAPES | SHAPES_OF_WORDS)[name]
    first = [(1, 5.5, "Ann: Buy it,")] if name in SHAPES else [(1, 2, "Ann: Buy"), (4, 5.5, "Ann: it,")]  # a pause
    assert cues(document) == [*first, (6.5, 8, "Bo: no thanks.")]
    written = json.loads(attributed(document, ".json", ".json"))
    assert cues(written) == cues(document)
    if "words" in document:
        assert [word["speaker"] for word in written["words"]] == ["Ann", "Ann", "Bo", "Bo"]


def test_a_chunk_that_the_audio_cut_off():
    assert cues({"chunks": chunks([(" Buy it,", 1, 5), (" no thanks", 7, None)])})[1] == (7, 12, "Bo: no thanks")


@pytest.mark.parametrize("document", [{"text": TEXT}, {"text": TEXT, "words": words(("Buy", 1000, 2000), key="text")}])
def test_json_without_times_in_seconds_is_refused(document):
    with pytest.raises(ApldaError, match="no segments, words or chunks with times"):
        cues(document)


@pytest.mark.parametrize("time", ["0:00:05,48", "00:05,480", "00:00:05.4800", "00:00:05:480"])
@pytest.mark.parametrize(("source", "head"), [(".srt", "1"), (".vtt", "WEBVTT\n")])
def test_a_fraction_of_a_second_is_a_fraction(time, source, head):
    assert cues(f"{head}\n0:00:01,5 --> {time}\nHello\n", source) == [(1.5, 5.48, "Ann: Hello")]


STYLED = """WEBVTT
Language: en

STYLE
::cue(.loud) { color: red }

opening
00:00:01.000 --> 00:00:05.000 align:start line:0
<v Host>Buy<00:00:02.000><c.loud> it</c> <b.x>now</b>

NOTE checked

00:00:05.000 --> 00:00:05.000

00:00:08.000 --> 00:00:10.000
<i>No</i> &amp; &lt;3
"""


def test_webvtt_keeps_all_that_it_had():
    expected = STYLED.replace("<v Host>", "<v Ann>").replace("<i>No", "<v Bo><i>No")
    assert attributed(STYLED, ".vtt", ".vtt").split() == expected.split()


def test_markup_is_converted_or_dropped():
    assert cues(STYLED, ".vtt") == [(1, 5, "Ann: Buy it <b>now</b>"), (8, 10, "Bo: <i>No</i> & <3")]
    assert shown_texts(attributed(STYLED, ".vtt", ".json"), ".json") == ["Buy it now", "", "No & <3"]
    subtitles = '1\n00:00:01,000 --> 00:00:02,000\n{\\an8}<I>A</I> <font color="red">b</font> <c>\n'
    assert "<v Ann><i>A</i> b &lt;c&gt;\n" in attributed(subtitles, ".srt", ".vtt")


@pytest.mark.parametrize("text", ["안녕 하세요 여러분", "It costs $1.50 in the U.S.A", "สวัสดีครับ"])
def test_words_alone_keep_their_text_in_one_cue(text):
    pieces = re.findall(r"สวัสดี|[^ .]+", text)
    document = {"text": text, "chunks": chunks((piece, 1 + n / 4, 1.25 + n / 4) for n, piece in enumerate(pieces))}
    assert [content for _, _, content in cues(document)] == [f"Ann: {text}"]


def test_text_that_a_library_would_drop_or_refuse():
    assert cues("1\n00:00:01,000 --> 00:00:02,000\nA\n3 --> 4 today\n", ".srt")[0][2] == "Ann: A 3 --> 4 today"
    assert cues({"text": "", "words": []}) == []
    with pytest.raises(ApldaError, match="'lost' is in no cue"):
        cues("WEBVTT\n\n00:01.000 --> 00:02.000\nkept\n\nlost\n", ".vtt")
