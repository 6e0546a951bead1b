"""Seeded step events for the benchmarks."""

import json
import random

_ENGLISH = (
    "I will look up the order first. The customer asked about a refund for the second item. "
    "According to the policy, returns are accepted within 30 days. The search found 12 flights, of which "
    "3 are direct. Next I need to compare the prices, then check the seats. That failed, so let me try "
    "another date. The total comes to $1,249.50 including tax. Delivery is expected on 2031-03-14."
)
_CHINESE = (
    "我先查询订单的状态。客户询问第2件商品能否退款。根据规定,30天内可以退货。"
    "共找到12个航班,其中3个直飞。接下来比较价格。"
)
_SENTENCES = [f"{sentence}." for sentence in _ENGLISH.rstrip(".").split(". ")]
_CHINESE_SENTENCES = [f"{sentence}。" for sentence in _CHINESE.rstrip("。").split("。")]


def step_texts(size, count=5000, seed=1):
    """About `size` bytes each: three in ten are Chinese, and one in fifty holds a value to mask."""
    dice, texts = random.Random(seed), []
    for number in range(count):
        sentences = _CHINESE_SENTENCES if dice.random() < 0.3 else _SENTENCES
        text = f"Write to user{number}@port.example. " if dice.random() < 0.02 else ""
        while len(text.encode()) < size:
            text += dice.choice(sentences) + " "
        texts.append(text.encode()[:size].decode(errors="ignore"))
    return texts


class Steps:
    """Event `n` belongs to session `n % sessions`, and is about `size` bytes long."""

    def __init__(self, size, sessions):
        self.sessions = sessions
        overhead = len(self._event(10**6, b'""'))
        self._texts = [
            json.dumps(text, ensure_ascii=False).encode() for text in step_texts(size - overhead, 4999)
        ]

    def key(self, number):
        return b"session-%d" % (number % self.sessions)

    def event(self, number):
        return self._event(number, self._texts[number % len(self._texts)])

    def _event(self, number, text):
        return b'{"type":"step","session":"%b","id":"%d","agent":"planner","output":%b}' % (
            self.key(number),
            number,
            text,
        )
