"""Reports: one self-contained HTML page of figures, tables and plots."""

from consensor.report.page import Figure, Figures, Page, Section, Table
from consensor.report.plot import Plot, Series

__all__ = ["Figure", "Figures", "Page", "Plot", "Section", "Series", "Table"]
