"""Looking up host names."""

import asyncio
import socket
import threading

from bot.runtime.event_loop import EventLoop


def test_silent_name_servers_hold_up_neither_other_work_nor_the_shutdown(monkeypatch):
    released, ended = threading.Event(), []
    look_up = socket.getaddrinfo

    def slow_for_some(host, port, **options):
        if host == "127.0.0.1":
            return look_up(host, port, **options)
        released.wait(60)
        ended.append(host)
        return []

    async def work():
        loop = asyncio.get_running_loop()
        stuck = [asyncio.create_task(loop.getaddrinfo("dead.test", 25)) for _ in range(50)]
        await asyncio.sleep(0)
        assert await asyncio.to_thread(sum, [1, 2]) == 3
        assert await loop.getaddrinfo("127.0.0.1", 25, type=socket.SOCK_STREAM)
        assert not any(task.done() for task in stuck)

    monkeypatch.setattr(socket, "getaddrinfo", slow_for_some)
    try:
        with asyncio.Runner(loop_factory=EventLoop) as runner:
            runner.run(work())
        assert not ended
    finally:
        released.set()
