"""What we write into SWF: versioned messages, names and limits. No I/O and no Luigi."""
