"""scikit-learn estimators from plain data, for the analyst and for a trusted site that scores or trains one."""
