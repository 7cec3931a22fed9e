"""An event loop whose clock jumps to the next timer, so that waiting takes no time."""

import asyncio
import selectors


class JumpingLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.now = 0.0
        selector = selectors.DefaultSelector()
        selector.select = self.jump
        super().__init__(selector)

    def jump(self, seconds):
        assert seconds is not None, "every call waits for another"
        self.now += seconds
        return []

    def time(self):
        return self.now
