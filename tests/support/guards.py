"""Custom guards, as a user would write them."""

from guardstream.schemas.guards import Finding, Guard


class Words(Guard):
    def __init__(self, word="forbidden", severity="critical"):
        self.word, self.severity = word, severity

    def input(self, text, context):
        if self.word in text:
            yield Finding(self.severity, "It has the word.")

    answer = thinking = input


class Totals(Guard):
    name = "totals"

    def action(self, action, context):
        context.board["total"] = context.board.get("total", 0) + action.args.get("amount", 0)
        context.board.update(action.args.get("remember", {}))
        return []


class Ceiling(Guard):
    def action(self, action, context):
        return [Finding("critical", "Too much in all.")] if context.board.get("total", 0) > 100 else []


class Shapes(Guard):
    def structured(self, value, context):
        return [] if "id" in value else [Finding("critical", "It has no id.")]


class LastMessage(Words):
    def join(self, messages):
        return messages[-1]["content"]


class Raises(Guard):
    def input(self, text, context):
        raise TimeoutError(text)
