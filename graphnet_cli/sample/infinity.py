from graphnet_cli.sample.stored import stored_as as stored_as  # TEMPORARY
from graphnet_cli.thresholds import INFINITE as INFINITE  # TEMPORARY
