@echo off
rem Usage: scripts\try [CORPUS]... [OPTION OF w2v train]...
rem The Windows form of scripts/try.
setlocal
call "%~dp0environment.cmd" .
if errorlevel 1 exit /b 1
"%venv%\Scripts\python.exe" "%root%\scripts\demonstrate.py" %*
exit /b %errorlevel%
