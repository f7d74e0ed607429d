"""HTML reports, plots and terminal summaries. The values come from `eida.workflows.summaries`."""
