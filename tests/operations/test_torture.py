from benchmarks.torture import torture


async def test_a_short_torture_breaks_no_promise():
    figures, broken = await torture(kills=15, seed=1)
    assert broken == [] and figures["messages"] > 15
