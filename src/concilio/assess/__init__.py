"""Proving a judge: exams with known answers, and second opinions on stored runs."""
