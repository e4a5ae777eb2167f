"""The samplers that follow more than one continuation of a prompt."""
