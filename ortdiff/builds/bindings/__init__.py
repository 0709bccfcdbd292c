"""ORT for Node and for Java: which releases their registries have, and how one is installed."""
