from kubemolt.cli.main import app

app(prog_name="kubemolt")
