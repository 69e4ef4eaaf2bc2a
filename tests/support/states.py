"""Stands in for the stages that a test does not run, so it bypasses the table of transitions."""


def set_state(project, key, state, reason=None, detail=None):
    project.ledger.articles.update(key, state=state, reason=reason, detail=detail)


def set_all_states(project, old_state, new_state):
    for article in list(project.ledger.articles.in_state(old_state)):
        project.ledger.articles.update(article.key, state=new_state)
