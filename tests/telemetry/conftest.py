from ..recording import drive as drive
from ..recording import otel as otel
