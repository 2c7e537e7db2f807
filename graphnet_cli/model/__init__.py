"""Users' own models, through Dynamo: capture, and the torch.compile backend."""
