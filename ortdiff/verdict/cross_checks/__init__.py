"""Further evidence, which can overturn what the main recording shows."""
