"""Readers for our contract files and for what other trainers export."""
