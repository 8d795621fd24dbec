# A file's target decides: text and true/false are classes, and numbers are regressed.
