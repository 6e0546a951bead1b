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


POLICY = {
    "limits": {"steps": 10**6, "actions": 10**6, "run": {"seconds": None}},
    "tools": {"get_order": {"effect": "read"}, "add_note": {"effect": "write"}},
}
KINDS = "input", "step", "action and result", "chunk", "mix"


class Conversations:
    """Events of one kind, or whole turns. `scale` multiplies the length of every text."""

    def __init__(self, scale=1):
        self._scale = scale
        self._texts = step_texts(200 * scale, 997)

    def turn(self, kind, session, number):
        """One turn. A mix is a question, two steps, a call with its result, and an answer in 12 chunks."""
        texts, common = self._texts, {"session": session}
        text, other = texts[number % 997], texts[(number + 500) % 997]
        question = [{"type": "input", **common, "text": text}]
        steps = [
            {"type": "step", **common, "output": f"{number}.{n} {one}"} for n, one in enumerate((text, other))
        ]
        row = {"order": number, "status": "shipped", "total": 12.5, "notes": other}
        call = [
            {
                "type": "action",
                **common,
                "id": f"a{number}",
                "tool": ("get_order", "add_note")[number % 4 == 0],
                "args": {"order": number},
            },
            {"type": "result", **common, "action": f"a{number}", "output": row},
        ]
        size = 4 * self._scale
        chunks = [
            {
                "type": "output",
                **common,
                "stream": f"r{number}",
                "seq": n,
                "text": other[n * size : (n + 1) * size],
                "final": n == 11,
            }
            for n in range(12)
        ]
        mix = [*question, steps[0], *call, steps[1], *chunks]
        return dict(zip(KINDS, (question, steps, call, chunks, mix), strict=True))[kind]

    def events(self, kind, count, prefix="s", sessions=1000):
        """Whole turns, at least `count` events, and then an `end` for each session."""
        events, turns = [], 0
        while len(events) < count:
            events += self.turn(kind, f"{prefix}{turns % sessions}", turns)
            turns += 1
        return events + [
            {"type": "end", "session": f"{prefix}{n}", "id": "last"} for n in range(min(turns, sessions))
        ]
