tools:
  list_returns: {effect: read}
  draft_return:
    conditions: [resource.owner == subject.id]
  submit_return:
    conditions: [resource.owner == subject.id]
    approval: {by: requester}  # the customer confirms, and nobody else can
    audience: shop             # so the shop is sent a grant
    schema:
      type: object
      required: [order, quantity]
      additionalProperties: false
      properties:
        order: {type: integer}
        quantity: {type: integer, minimum: 1, maximum: 3}
