@echo off
rem Called by try.cmd and test.cmd. Runs `pip install` with these arguments in the checkout, and sets venv to the
rem environment, which is created if missing. Set PYTHON to choose the interpreter.
for %%p in ("%~dp0..") do set "root=%%~fp"
set "venv=%root%\.venv"
echo Installing in "%venv%" 1>&2
if exist "%venv%\Scripts\pip.exe" goto install

set launcher="%PYTHON%"
if not defined PYTHON set launcher=py -3
if not defined PYTHON call %launcher% -c "" 2>nul
if not defined PYTHON if errorlevel 1 set launcher=python
call %launcher% -c "import sys; sys.exit(min(sys.version_info[:2], (3, 14)) != (3, 14))" 2>nul
if errorlevel 1 goto report_missing_python
call %launcher% -m venv "%venv%"
if errorlevel 1 exit /b 1

:install
pushd "%root%"
"%venv%\Scripts\python.exe" -m pip install --quiet --disable-pip-version-check %*
set exit_code=%errorlevel%
popd
exit /b %exit_code%

:report_missing_python
echo Error: found no Python 3.14 or later: install one, or set PYTHON 1>&2
exit /b 1
