tools:
  get_order: {effect: read}
  issue_coupon: {effect: write}
  add_note: {effect: write}
