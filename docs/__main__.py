from docs.reference import PAGE, rendered

PAGE.write_text(rendered())
