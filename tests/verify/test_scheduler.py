from torchlint.verify.runtime.scheduler import Need, Scheduler


def test_quiet_turns_are_shared_and_others_are_not():
    turns = Scheduler()
    assert turns.take("series", Need.SERIES, is_quiet=True) and turns.take("loop", Need.LOADER, is_quiet=True)
    assert not turns.take("timer", Need.MORE_SAMPLES)
    assert (turns.holds("series"), turns.holds("loop"), turns.disturbances) == (True, True, 0)


def test_a_more_urgent_turn_ends_the_one_that_is_held():
    turns = Scheduler()
    assert turns.take("loop", Need.LOADER) and turns.take("timer", Need.FIRST_SAMPLES)
    assert not turns.holds("loop")


def test_nested_timers_alternate():
    turns, samples = Scheduler(), {"outer": 0, "inner": 0}
    for _ in range(8):
        for name in ("outer", "inner"):
            turns.take(name, Need.MORE_SAMPLES, samples=samples[name])
        for name in ("inner", "outer"):
            samples[name] += turns.holds(name)
            turns.release(name)
    assert samples == {"outer": 4, "inner": 4}


def test_a_turn_lapses_only_while_its_holder_stays_away():
    turns = Scheduler()
    for _ in range(99):
        assert turns.take("first", Need.STEPS) and not turns.take("second", Need.STEPS)
    assert [turns.take("second", Need.STEPS) for _ in range(50)] == [False] * 49 + [True]
