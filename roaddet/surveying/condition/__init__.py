"""The condition of the roads over all surveys: the database, the history of defects, and segment scores."""
