const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const command = vscode.workspace.getConfiguration("torchlint").get("path");
  const documentSelector = ["file", "untitled", "vscode-notebook-cell"].map((scheme) => ({ scheme, language: "python" }));
  client = new LanguageClient("torchlint", { command, args: ["--lsp"] }, { documentSelector });
  return client.start();
};

exports.deactivate = () => client?.stop();
