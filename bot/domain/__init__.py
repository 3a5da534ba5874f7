"""What the features share: releases, picks, and the jobs that they give each other."""
