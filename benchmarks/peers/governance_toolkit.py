"""Microsoft's PolicyEvaluator with one rule for each of 100 tools. Prints its µs of CPU for one check."""

import time

from agent_os.policies.evaluator import PolicyEvaluator
from agent_os.policies.schema import PolicyAction, PolicyCondition, PolicyDocument, PolicyOperator, PolicyRule

rules = [
    PolicyRule(
        name=f"allow-{n}",
        condition=PolicyCondition(field="tool_name", operator=PolicyOperator.EQ, value=f"tool_{n}"),
        action=PolicyAction.ALLOW,
    )
    for n in range(100)
]
evaluator = PolicyEvaluator(policies=[PolicyDocument(rules=rules)])
calls = [
    {"tool_name": f"tool_{n % 100}", "order": n, "note": "asked for by the customer"} for n in range(20_000)
]
start = time.process_time()
allowed = sum(evaluator.evaluate(call).allowed for call in calls)
print((time.process_time() - start) / allowed * 1e6)
