"""Words that stand for what is private, and that nothing else contains."""

USER, HOST, SECRET = "quillon", "vexbox-7.lab.example", "zanzibar"
