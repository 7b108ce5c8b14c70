@echo off
rem Usage: scripts\test [ARGUMENT OF pytest]...
rem The Windows form of scripts/test.
setlocal
call "%~dp0environment.cmd" --editable ".[all]" --group test
if errorlevel 1 exit /b 1
cd /d "%root%"
"%venv%\Scripts\python.exe" -m pytest %*
exit /b %errorlevel%
