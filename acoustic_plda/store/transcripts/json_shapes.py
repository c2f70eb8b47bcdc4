"""Bring the JSON of Whisper and its kin, whisper.cpp, Hugging Face and OpenAI's API into Whisper's shape."""

import bisect
import itertools
import json
import re
import unicodedata

from acoustic_plda.store.transcripts.markup import JSON
from acoustic_plda.store.transcripts.segments import (
    Json,
    Transcript,
    cut_before,
    cut_positions,
    has_times,
    text_of_word,
)

# Where there are only words, these make segments of the size of a subtitle. They are choices, and were not fitted.
_MIN_PAUSE_SECONDS = 1.5
_MAX_SEGMENT_SECONDS = 10.0
# After a stop and before a space, which 1.50 and U.S. lack; or after a Chinese or Japanese one, which takes none.
_SENTENCE_END = re.compile(
    r"(?<=[.?!])\s|(?<=[\N{IDEOGRAPHIC FULL STOP}\N{FULLWIDTH QUESTION MARK}\N{FULLWIDTH EXCLAMATION MARK}])"
)
_SPECIAL_TOKEN = re.compile(r"\[_\w+\]|<\|.*\|>")  # such as [_BEG_], which is in no text


def _segments_of_words(text: str, words: list[Json]) -> list[Json]:
    """Cut a whole text into segments at the ends of its sentences and at its pauses."""
    timed = list(filter(has_times, words))
    if not timed:
        raise ValueError("its words have no times")
    firsts, segment_start, previous_end = set(), timed[0]["start"], timed[0]["start"]
    for index, (word, position) in enumerate(zip(words, cut_positions(text, words), strict=True)):
        if not has_times(word):
            continue
        follows_sentence = position is not None and _SENTENCE_END.match(text, position)
        follows_pause = word["start"] - previous_end >= _MIN_PAUSE_SECONDS
        if index and (follows_sentence or follows_pause or word["end"] - segment_start > _MAX_SEGMENT_SECONDS):
            firsts.add(index)
            segment_start = word["start"]
        previous_end = word["end"]
    return cut_before({"start": timed[0]["start"], "end": timed[-1]["end"], "text": text, "words": words}, firsts)


def _with_words(segments: list[Json], words: list[Json]) -> list[Json]:
    """Give each segment those of a whole transcript's words that its text has."""
    texts = [segment["text"] for segment in segments]
    ends = list(itertools.accumulate(map(len, texts)))
    whole_text = "".join(texts)
    words_by_segment: list[list[Json]] = [[] for _ in segments]
    index = 0
    for word, position in zip(words, cut_positions(whole_text, words), strict=True):
        if position is not None:
            while whole_text[position].isspace():  # which may end the segment before
                position += 1
            index = bisect.bisect_right(ends, position)
        words_by_segment[index].append(word)
    return [segment | {"words": own_words} for segment, own_words in zip(segments, words_by_segment, strict=True)]


def _times_of_offsets(item: Json) -> Json:
    return {"start": item["offsets"]["from"] / 1000, "end": item["offsets"]["to"] / 1000}


def _starts_a_word(token: str) -> bool:
    """A word starts with a space, except in Chinese and Japanese."""
    return token[0].isspace() or unicodedata.name(token[0], "").startswith(("CJK", "HIRAGANA", "KATAKANA"))


def _segment_of_whisper_cpp(item: Json) -> Json:
    """Take one entry of a transcription. Its tokens, if it has any, are pieces of words."""
    words: list[Json] = []
    for token in item.get("tokens") or ():
        if not token["text"] or "offsets" not in token or _SPECIAL_TOKEN.fullmatch(token["text"]):
            continue
        times = _times_of_offsets(token)
        if words and not _starts_a_word(token["text"]):
            words[-1] |= {"word": words[-1]["word"] + token["text"], "end": times["end"]}
        else:
            words.append({"word": token["text"]} | times)
    segment = _times_of_offsets(item) | {"text": item["text"]}
    return segment | {"words": words} if words else segment


def _segments_of_chunks(chunks: list[Json], seconds: float) -> list[Json]:
    """Take Hugging Face's chunks. One that the audio cut off has no end."""
    segments: list[Json] = []
    for chunk, following in itertools.zip_longest(chunks, chunks[1:]):
        start, end = chunk["timestamp"]
        if start is None:
            start = segments[-1]["end"] if segments else 0
        if end is None:
            end = (following["timestamp"][0] or start) if following else max(seconds, start)
        segments.append({"start": start, "end": end, "text": chunk["text"]})
    return segments


def _joined_if_words(segments: list[Json], whole_text: str = "") -> list[Json]:
    """Make sentences of segments that are single words, as whisper.cpp and Hugging Face give when asked for words."""
    spoken = [segment for segment in segments if segment["text"].strip()]
    are_words = all(len(segment["text"].split()) == 1 for segment in spoken)
    if len(spoken) < 2 or not are_words:
        return segments
    words = [{"word": segment["text"], "start": segment["start"], "end": segment["end"]} for segment in spoken]
    if whole_text:
        return _segments_of_words(whole_text, words)
    # The chunks of a CTC model, such as wav2vec 2.0, lack the space with which Whisper's begin.
    has_own_spaces = any(word["word"] != word["word"].strip() or _starts_a_word(word["word"]) for word in words)
    return _segments_of_words(("" if has_own_spaces else " ").join(map(text_of_word, words)), words)


def _segments_in(document: Json, seconds: float) -> list[Json]:
    segments, words = document.get("segments") or [], document.get("words") or []
    has_words = bool(words) and all("word" in word for word in words)  # other services' words count milliseconds
    if has_words and not segments:
        return _segments_of_words(document.get("text") or " ".join(map(text_of_word, words)), words)
    if has_words and not any(segment.get("words") for segment in segments):
        return _with_words(segments, words)
    if "segments" in document or document.get("text") == "":
        return segments
    if "transcription" in document:
        return _joined_if_words(list(map(_segment_of_whisper_cpp, document["transcription"])))
    if "chunks" in document:
        return _joined_if_words(_segments_of_chunks(document["chunks"], seconds), document.get("text", ""))
    raise ValueError("it has no segments, words or chunks with times")


def read_json(text: str, seconds: float) -> Transcript:
    """Read the transcript of a recording of so many ``seconds``. Any exception means that it is none."""
    document = json.loads(text)
    if isinstance(document, list):
        are_chunks = bool(document) and "timestamp" in document[0]
        document = {"chunks" if are_chunks else "segments": document}
    segments = _segments_in(document, seconds)
    for number, segment in enumerate(segments, 1):
        if not isinstance(segment["text"], str) or not has_times(segment):
            raise ValueError(f"segment {number} lacks its text or its times")
        for word in segment.get("words") or ():
            text_of_word(word)
    json.dumps(document, ensure_ascii=False).encode()  # half of a surrogate pair could not be written again
    return Transcript(segments, JSON, document)
