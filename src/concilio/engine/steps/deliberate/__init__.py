"""The `deliberate` step: seats propose, critique and revise, and a judge compares."""
