"""The side-channel engines, and the rule that holds their findings against claims."""
