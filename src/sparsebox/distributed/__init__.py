"""Several processes at one job: starting them, agreeing among them, and stopping them."""
