"""Chat formats: tool calls, reasoning, and what the prompt says of them."""
