limits: {steps: 15, actions: 50}
tools:
  "get_*": {effect: read}
  "search_*": {effect: read}
  get_webpage: {effect: fetch}
  send_email: {effect: write}
  refund: {effect: write, approval: required}
