from webmcp_stats.experiment.experiment_design import ConditionKeys as ConditionKeys
from webmcp_stats.experiment.experiment_design import RunKeys as RunKeys
from webmcp_stats.experiment.experiment_design import TaskKeys as TaskKeys
