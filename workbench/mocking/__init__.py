"""Running a net in a scratch copy, with every effect replaced by an answer."""
