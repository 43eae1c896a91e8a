from benchmarks.torture.cast import EVERYBODY
from benchmarks.torture.chats import MatrixTalker
from benchmarks.torture.trial import torture


async def test_a_short_torture_breaks_no_promise(dovecot):
    """One actor of each kind takes part, but for Matrix, whose server is slow to start."""
    cast = [kind for kind in dict.fromkeys(EVERYBODY) if kind is not MatrixTalker]
    figures, broken = await torture(cast, kills=5, seed=1)
    assert broken == []
    for means in ("Telegram", "hook", "API", "console"):
        assert figures[f"Orders: {means}"] >= 2
