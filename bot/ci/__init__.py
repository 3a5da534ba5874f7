"""The summary of a PR's checks: is this failure mine?"""
