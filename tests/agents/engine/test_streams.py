"""The chunks of a streamed answer, however they arrive."""

from guardstream.schemas.journal import Tick

from support.driver import kind, rules, shown


def send_chunk(driver, seq, text, final=False, stream="a", **fields):
    return driver.send("output", stream=stream, seq=seq, text=text, final=final, **fields)


def test_repeated_late_and_out_of_order_chunks(driver):
    pieces = ["Mail ana", "@port.ex", "ample now"]
    for seq in (2, 0, 0, 2, 1, 1, 0, 2):
        send_chunk(driver, seq, pieces[seq], final=seq == 2)
    assert shown(driver.outs) == "Mail [EMAIL] now"
    assert [kind(out) for out in driver.outs].count("verdict") == 1


def test_a_missing_chunk_cuts_the_stream_and_its_tail_is_dropped(driver):
    send_chunk(driver, 0, "Ring 1380013")
    send_chunk(driver, 2, " soon", final=True)
    chunk, verdict = driver.advance(5)
    assert (chunk.final, chunk.reason, verdict.decision) == (True, "event.order", "deny")
    assert send_chunk(driver, 1, "8000") == []
    assert shown(driver.outs) == "Ring "


def test_many_streams_at_once(driver):
    for seq, part in enumerate(["user{}@po", "rt.example {}"]):
        for n in range(100):
            send_chunk(driver, seq, part.format(n), final=seq == 1, stream=f"s{n}")
    for n in range(100):
        assert shown(out for out in driver.outs if out.stream == f"s{n}") == f"[EMAIL] {n}"


def test_a_surrogate_pair_cut_in_two(driver):
    for seq, text in enumerate(["Hi \ud83d", "", "\ude00\ud83d", "\ude00 \ude00", "!\ud83d"]):
        send_chunk(driver, seq, text, final=seq == 4)
    assert shown(driver.outs) == "Hi 😀😀 \ufffd!\ufffd"


def test_a_closing_chunk_with_only_usage(driver):
    send_chunk(driver, 0, "All done")
    chunk, verdict = send_chunk(driver, 1, None, final=True, usage={"tokens": 12})
    assert (shown(driver.outs), chunk.usage, verdict.decision) == (
        "All done",
        {"tokens": 12},
        "allow",
    )


def test_a_name_may_be_used_again_in_a_later_run_but_not_in_the_same(driver):
    for text in ("First", "Second"):
        driver.send("input", text=f"Say {text}")
        assert shown(send_chunk(driver, 0, text, final=True)) == text
    assert rules(send_chunk(driver, 0, "Third", final=True)[0]) == ["event.conflict"]


def test_our_own_outage_abandons_no_stream(driver):
    send_chunk(driver, 0, "Ring 1380013")
    driver.now_ms += 3_600_000
    assert driver.append(Tick(resumed=True)) == []
    send_chunk(driver, 1, "8000", final=True)
    assert shown(driver.outs) == "Ring [PHONE]"


def test_an_outage_postpones_deadlines_without_rewriting_their_sessions(driver):
    send_chunk(driver, 0, "Before", session="earlier")
    driver.checkpoint()
    driver.now_ms += 60_000
    driver.append(Tick(resumed=True))
    assert not driver.engine.partition.changed
    driver.advance(10)
    send_chunk(driver, 0, "After", session="later")
    driver.checkpoint()
    driver.crash()
    timed_out = [{out.session for out in driver.advance(seconds)} for seconds in (109.9, 0.1, 9.9, 0.1)]
    assert timed_out == [set(), {"earlier"}, set(), {"later"}]
