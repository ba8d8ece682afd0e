"""What people read: verdicts, tables, figures, the report and the explorer."""
