"""The pages for staff. They are rendered here, have no scripts and load nothing from outside."""
