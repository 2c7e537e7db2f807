from graphnet_cli.torch_private.dynamo_guards import keep_dynamo_unloaded as keep_dynamo_unloaded  # TEMPORARY
